# What `coala cc` links into programs.
