"""Durable jobs, feature flags and a fast cache for Django."""
