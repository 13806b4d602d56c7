"""Results for people: charts, the report, the model card and the presentation."""
