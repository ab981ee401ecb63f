"""Each test pins one undocumented behaviour of Django that porch relies on."""
