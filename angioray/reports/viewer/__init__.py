"""The deep-zoom viewer. `static` holds OpenSeadragon 6.1.1, unchanged, with its BSD license."""
