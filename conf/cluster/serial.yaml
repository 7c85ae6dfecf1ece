# One trial after another in this process.
name: serial
