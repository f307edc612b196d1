"""The experiments of the RRNADE paper: `densities` (Figure 2), `tables` (1 to 3), `ablations` (Figure 3)."""
