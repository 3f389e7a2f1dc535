"""`run`: the one loop that takes a source through a predictor to scores and files.

```text
source → [resample] → Block → model → targets → scores → outputs
```
"""
