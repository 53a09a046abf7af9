"""This folder goes on a job's PYTHONPATH. It must hold nothing that could shadow one of the job's modules."""
