"""The trusted core: the only code that grants a lower bound."""
