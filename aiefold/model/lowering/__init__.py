"""From a design as it is stated to the machine that the simulator runs, as aiecc would lower it."""
