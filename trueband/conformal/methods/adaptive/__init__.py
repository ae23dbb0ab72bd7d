"""The default method: a distribution fitted to what each row says, then tracked level by level."""
