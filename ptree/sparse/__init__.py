"""Many sparse columns over the same rows, stored together."""
