"""The generated parts of the reference pages. `make docs` writes them."""
