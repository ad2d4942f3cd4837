from ptree_cf.data.user_rows import UserRows

class UserRowReader:
    def __init__(self, user_rows: UserRows) -> None: ...
