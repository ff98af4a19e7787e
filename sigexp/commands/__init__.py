"""The commands that belong to no field. They import numerical libraries only when called."""
