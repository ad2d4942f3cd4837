from ptree._util.arrays import Array

class ItemPanels:
    def __init__(self, factors: Array) -> None: ...
