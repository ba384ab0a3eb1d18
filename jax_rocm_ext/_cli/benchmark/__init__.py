"""The parts of `bench`, and the tables of the transforms. Each operation has its own table."""
