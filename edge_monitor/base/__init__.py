"""What every other folder uses: errors, logs, and the types of arrays and kernels."""
