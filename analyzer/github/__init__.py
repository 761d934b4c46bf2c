"""All that the analyzer knows of GitHub: showing a verdict, repeating a job and generating workflows."""
