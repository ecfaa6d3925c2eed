"""Filling missing cells: rescale the table, prove a ridge fit of it, and regress each row on that fit."""
