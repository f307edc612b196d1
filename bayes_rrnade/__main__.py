"""`python -m bayes_rrnade` is the `bayes-rrnade` command."""

from .app.cli import main

if __name__ == "__main__":
    main()
