"""What runs inside a microVM. It has the standard library, and of Bellglass only `image.build.GUEST_CODE`."""
