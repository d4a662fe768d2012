"""What aiecc builds: xclbins, ELFs, and the configuration of the array inside them."""
