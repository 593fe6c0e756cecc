"""What benches/all is made of: running the benchmarks, saving their figures, and showing them."""
