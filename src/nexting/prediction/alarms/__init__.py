"""Alarms: is something wrong with a signal, at a rate of false alarms that the user chooses."""
