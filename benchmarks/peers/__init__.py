"""The other ways to do the job, each as its own experts would."""
