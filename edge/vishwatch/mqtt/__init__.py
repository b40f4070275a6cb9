"""The MQTT client, topics and Home Assistant discovery."""
