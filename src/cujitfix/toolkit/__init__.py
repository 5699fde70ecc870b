"""Makes a toolkit of the parts that are on the disk, and looks for the host compiler that nvcc needs."""
