"""Policies, and the predictors behind them. Private to COALA."""
