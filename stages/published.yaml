# Figures as printed in the two papers. null stands for a cell that the paper left empty.

micro_auc:
  table2:  # rows, features, labels, Imb1, Imb2, Imb3
    cal500: [502, 68, 174, 2.5, 6.7, 17.3]
    emotions: [593, 72, 6, 1.8, 3.2, 5.8]
    image: [2000, 294, 5, 2.0, 4.0, 8.1]
    scene: [2407, 294, 6, 2.4, 5.6, 13.2]
    yeast: [2417, 103, 14, 1.8, 3.3, 6.0]
    enron: [1702, 1001, 53, 4.0, 15.7, 62.1]
    rcv1-s1: [6000, 944, 101, 5.9, 35.1, 207.7]
    bibtex: [7395, 1836, 159, 8.1, 66.2, 538.6]
    corel5k: [5000, 499, 374, 10.3, 106.2, 1094.3]
    delicious: [16105, 500, 983, 7.2, 51.7, 371.5]
  table3:  # linear model: mean and standard deviation
    cal500: {pairwise: [0.7841, 0.0049], univariate: [0.7765, 0.0065], reweighted: [0.7831, 0.0057]}
    emotions: {pairwise: [0.8555, 0.0153], univariate: [0.8550, 0.0146], reweighted: [0.8560, 0.0167]}
    image: {pairwise: [0.8426, 0.0069], univariate: [0.8370, 0.0094], reweighted: [0.8443, 0.0070]}
    scene: {pairwise: [0.9352, 0.0033], univariate: [0.9311, 0.0039], reweighted: [0.9318, 0.0023]}
    yeast: {pairwise: [0.8301, 0.0008], univariate: [0.8284, 0.0016], reweighted: [0.8309, 0.0007]}
    enron: {pairwise: [0.8697, 0.0168], univariate: [0.8499, 0.0128], reweighted: [0.8736, 0.0015]}
    rcv1-s1: {pairwise: null, univariate: [0.9211, 0.0055], reweighted: [0.9526, 0.0008]}
    bibtex: {pairwise: null, univariate: [0.8919, 0.0053], reweighted: [0.9417, 0.0001]}
    corel5k: {pairwise: null, univariate: [0.7684, 0.0032], reweighted: [0.8146, 0.0043]}
    delicious: {pairwise: null, univariate: [0.8680, 0.0007], reweighted: [0.9028, 0.0007]}
  table6:  # bounds of the linear model
    cal500: {pairwise: 37.7, univariate: 131.9, reweighted: 42.6}
    emotions: {pairwise: 104.0, univariate: 193.8, reweighted: 119.6}
    image: {pairwise: 245.5, univariate: 512.2, reweighted: 256.1}
    scene: {pairwise: 127.5, univariate: 397.0, reweighted: 138.1}
    yeast: {pairwise: 24.4, univariate: 48.3, reweighted: 29.9}
    enron: {pairwise: 163.4, univariate: 1362.8, reweighted: 170.6}
    rcv1-s1: {pairwise: null, univariate: 1044.3, reweighted: 60.3}
    bibtex: {pairwise: null, univariate: 2683.2, reweighted: 81.4}
    corel5k: {pairwise: null, univariate: 2364.6, reweighted: 45.1}
    delicious: {pairwise: null, univariate: 603.5, reweighted: 24.0}
  table7:  # MLP: mean and standard deviation
    cal500: {pairwise: [0.8111, 0.0034], univariate: [0.8022, 0.0016], reweighted: [0.8151, 0.0016]}
    emotions: {pairwise: [0.8736, 0.0138], univariate: [0.8740, 0.0146], reweighted: [0.8658, 0.0130]}
    image: {pairwise: [0.8818, 0.0090], univariate: [0.8741, 0.0082], reweighted: [0.8723, 0.0049]}
    scene: {pairwise: [0.9530, 0.0040], univariate: [0.9535, 0.0037], reweighted: [0.9560, 0.0035]}
    yeast: {pairwise: [0.8478, 0.0014], univariate: [0.8390, 0.0012], reweighted: [0.8497, 0.0014]}
    enron: {pairwise: [0.9025, 0.0112], univariate: [0.9132, 0.0020], reweighted: [0.9219, 0.0040]}
    rcv1-s1: {pairwise: null, univariate: [0.9593, 0.0015], reweighted: [0.9632, 0.0012]}
    bibtex: {pairwise: null, univariate: [0.9373, 0.0010], reweighted: [0.9431, 0.0005]}
    corel5k: {pairwise: null, univariate: [0.8594, 0.0037], reweighted: [0.8881, 0.0042]}
    delicious: {pairwise: null, univariate: [0.8757, 0.0011], reweighted: [0.9131, 0.0008]}
  table4:  # images, labels, Imb1, Imb2, Imb3
    voc2012: [11540, 20, 3.6, 13.0, 47.0]
    coco2017: [123287, 80, 5.2, 27.5, 144.2]
    nus-wide: [269648, 81, 6.6, 43.3, 285.4]
  table5:  # ResNet-34
    voc2012: {pairwise: 0.8357, univariate: 0.7449, reweighted: 0.8448}
    coco2017: {pairwise: 0.8715, univariate: 0.8165, reweighted: 0.9062}
    nus-wide: {pairwise: 0.9206, univariate: 0.8513, reweighted: 0.9329}
  table8:  # VGG-11
    voc2012: {pairwise: 0.8125, univariate: 0.6759, reweighted: 0.8225}
    coco2017: {pairwise: null, univariate: 0.7303, reweighted: 0.9004}
    nus-wide: {pairwise: null, univariate: 0.8587, reweighted: 0.9385}

svm:
  table1:  # training rows, test rows, features, classes
    a7a: [16100, 16461, 123, 2]
    cod-rna: [59535, 271617, 8, 2]
    letter: [10500, 5000, 16, 26]
    pendigits: [7494, 3498, 16, 10]
  accuracy:  # Table 2, in percent
    a7a: {single: 81.19, bagging: 81.03, adaboost: 71.31, subproblems: 82.25}
    cod-rna: {single: 89.06, bagging: 89.06, adaboost: 65.88, subproblems: 89.13}
    letter: {single: 96.39, bagging: 95.28, adaboost: 77.60, subproblems: 96.48}
    pendigits: {single: 99.01, bagging: 99.01, adaboost: 90.13, subproblems: 99.01}
  macro_f1:  # Table 2, in percent
    a7a: {single: 70.41, bagging: 70.01, adaboost: 70.19, subproblems: 73.32}
    cod-rna: {single: 87.24, bagging: 87.24, adaboost: 65.36, subproblems: 87.35}
    letter: {single: 96.33, bagging: 95.20, adaboost: 76.91, subproblems: 96.41}
    pendigits: {single: 99.01, bagging: 99.01, adaboost: 90.13, subproblems: 99.01}
  seconds:  # Table 3
    a7a: {single: 145.90, bagging: 494.86, adaboost: 1271.30, subproblems: 10.51}
    cod-rna: {single: 85.66, bagging: 533.85, adaboost: 1041.21, subproblems: 16.41}
    letter: {single: 7.82, bagging: 56.56, adaboost: 731.78, subproblems: 4.63}
    pendigits: {single: 0.52, bagging: 3.98, adaboost: 49.94, subproblems: 0.93}
  table4:  # positive, negative, neutral, total
    laptop: {train: [987, 866, 460, 2313], test: [341, 128, 169, 638]}
    restaurant: {train: [2164, 807, 637, 3608], test: [728, 196, 196, 1120]}
  table5:  # accuracy and macro-F1, in percent
    LCF-ATEPC: {restaurant: [90.18, 85.88], laptop: [82.29, 79.84]}
    LCF-BERT: {restaurant: [87.14, 81.74], laptop: [82.45, 79.59]}
    BERT-SPC: {restaurant: [84.46, 76.98], laptop: [78.99, 75.03]}
    SDGCN-BERT: {restaurant: [83.57, 76.47], laptop: [81.35, 78.34]}
    AEN-BERT: {restaurant: [83.12, 73.76], laptop: [79.93, 76.31]}
    BERT-PT: {restaurant: [84.95, 76.96], laptop: [78.07, 75.08]}
    HAPN: {restaurant: [82.23, null], laptop: [77.27, null]}
    IMN: {restaurant: [83.89, 75.66], laptop: [75.36, 72.02]}
    BILSTM-ATT-G: {restaurant: [81.11, 72.19], laptop: [75.44, 70.52]}
    RAM: {restaurant: [80.23, 70.80], laptop: [74.49, 71.35]}
    LSTM+SynATT+TarRep: {restaurant: [80.63, 71.32], laptop: [71.94, 69.23]}
    PF-CNN: {restaurant: [79.20, null], laptop: [70.06, null]}
    existing SVM approach: {restaurant: [82.23, 73.75], laptop: [72.27, 65.60]}
    single SVM: {restaurant: [78.57, 63.78], laptop: [72.26, 67.61]}
    multiple SVMs: {restaurant: [86.79, 78.81], laptop: [80.25, 77.07]}
    multiple BERTs: {restaurant: [75.98, 61.0], laptop: [62.69, 61.0]}
