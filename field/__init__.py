"""Trials on programs and systems that we did not write. `./make.sh field` runs them."""
