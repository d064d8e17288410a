"""What a process's RSS is made of, from /proc and a few words of its memory."""
