"""Opening stored records, also those whose run was killed."""
