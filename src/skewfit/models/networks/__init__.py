"""Fitted and pretrained networks, which need torch to predict."""
