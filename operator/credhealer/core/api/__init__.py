"""What users see: the reasons, the CRD, and the forms of times and text."""
