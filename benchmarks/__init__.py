"""The speed that this project aims for, on the machines that it is developed on."""
