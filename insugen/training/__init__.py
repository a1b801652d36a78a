"""What the trainers share: photos in memory, the stream, the loop and model folders."""
