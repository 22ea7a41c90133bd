"""The steps that dvc.yaml runs, with a package for each study. Run them only through DVC."""

import sys

# `python -m stages.NAME` runs this file first, before that script's slow imports.
if " ".join(sys.orig_argv[1:3]).startswith("-m stages.") and sys.argv[0] == "-m":
    from stages.forking import hand_over

    hand_over(sys.orig_argv[2:])
