"""Agents of LangGraph, OpenAI Agents and Pydantic AI, as durable functions."""
