"""PurrCat's two older styles of sensor, which its market still offers.

A script with no handshake is translated by `adapter`. A `BaseSensor` subclass is found by
`source`, and run by `sensorkit.base_sensor`, which speaks today's protocol for it.
"""
