"""Skills. `find` finds them, `contents` says what there is to run in one, and `vet` runs that into a record."""
