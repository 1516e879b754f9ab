"""Spans, log records and metrics over OTLP."""
