"""The experiment runner. It knows no mathematics; the field packages supply that."""
