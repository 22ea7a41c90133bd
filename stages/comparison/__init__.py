"""The study of the default model beside its peers, from logistic regression to AutoGluon."""
