"""Lu and Perrizo's (2010) comparison of item-based predictors, rerun on any ratings.

`experiments` fits and scores the models, and returns a table for each comparison. `plots` draws
the tables, and `report` writes them as CSV files and one Markdown page. `ptree-cf study` calls all
three.
"""
