name: generator
