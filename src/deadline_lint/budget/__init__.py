"""Each handler's worst-case wait, for the budget report and for DL106."""
