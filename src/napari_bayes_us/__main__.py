"""`python -m napari_bayes_us` is the `bayes-us` command."""

from napari_bayes_us.cli import run

if __name__ == "__main__":
    raise SystemExit(run())
