"""These are the commands. Nothing else in kfs prints or exits."""
