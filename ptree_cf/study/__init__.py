"""Lu and Perrizo's study on any ratings: `experiments` runs it; `report` and `plots` show it."""
