"""TOSCA 2.0 and Simple Profile 1.0 to 1.3, read into one model. Start at `service.read_service`."""
