"""Reads delimited text. There are three readers, because none is both fast and able to explain.

1. Arrow (`blocks`) splits large files, or many that are large together, at over twice DuckDB's
   speed, but takes only strict CSV.
2. DuckDB (`layouts.text_rows`) reads most other files in place. It gives no line numbers, and it
   misreads a few rare shapes in silence, so `delimited` looks for those first.
3. Python (`records`) is about ten times slower. It reads everything else, and it knows each row's
   line and text, so it is also the reader that finds and describes faults.

A file goes to the next reader whenever one has a doubt. All three must give the same rows.
"""
