"""Traces and chat logs as other tools export them, turned into the documents that CloudWatch would hold."""
