"""Fitted models of tables, and the columns that they were fitted on."""
